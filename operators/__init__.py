"""The operators, by domain. `dalilite.fn` exports them."""
