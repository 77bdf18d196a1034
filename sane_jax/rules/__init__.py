"""SAMUEL: the language of rules, how they match, and the operators that evolve them."""
