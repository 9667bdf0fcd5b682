"""How networks are trained. Only `module` and `trainer` import Lightning."""
