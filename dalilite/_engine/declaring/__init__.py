"""How functions become operators, and Python's conditionals become branches."""
