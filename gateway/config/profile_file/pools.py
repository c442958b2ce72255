"""Builds the file's pools, and checks their members against its profiles."""

from collections.abc import Sequence

from gateway.config.profile_file.document import INVALID_SCHEMA, ProfileDocument, did_you_mean_hint
from gateway.core.profile import Pool, Profile


def read_pools(document: ProfileDocument, profiles: Sequence[Profile]) -> list[Pool]:
    content = document.content
    models = {model.public_alias: model for profile in content.profiles for model in profile.models}
    switched_off = {alias for alias, model in models.items() if not model.enabled or model.support_status == "blocked"}
    pool_aliases = {section.public_alias for section in content.pools}
    taken, pools = set(models), []
    for index, section in enumerate(content.pools):
        if section.public_alias in taken:
            hint = "A model or an earlier pool has this alias. Rename one."
            raise document.error("duplicate_model_alias", ("pools", index, "public_alias"), hint)
        taken.add(section.public_alias)
        for position, alias in enumerate(section.members):
            if alias in section.members[:position]:
                hint = "This member is listed twice. Remove one."
            elif alias in pool_aliases:
                hint = "A pool cannot be a member of a pool. List its members instead."
            elif alias not in models and not any(_could_serve_alias(profile, alias) for profile in profiles):
                hint = f"No profile in this file has this alias.{did_you_mean_hint(alias, models)}"
            else:
                continue
            raise document.error(INVALID_SCHEMA, ("pools", index, "members", position), hint)
        if members := tuple(alias for alias in section.members if alias not in switched_off):
            pools.append(Pool(section.public_alias, members, section.rest_seconds))
    return pools


def _could_serve_alias(profile: Profile, alias: str) -> bool:
    """Whether a dynamic profile takes this name. Only its provider knows whether the model exists."""
    prefix = profile.model_prefix
    return profile.dynamic and (alias.startswith(prefix) and alias != prefix if prefix else "/" not in alias)
