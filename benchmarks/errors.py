class Disqualified(Exception):
    """A subject did not install, start or answer correctly. The reason is reported in place of its figures."""
