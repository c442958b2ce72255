"""Where a request goes and what of it can go there: profiles, routes, selection and admission."""
