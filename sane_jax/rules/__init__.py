"""All of SAMUEL: the language of rules, matching them, and breeding sets of them."""

from sane_jax.protocols.vocabulary import Scale, Vocabulary

__all__ = ["Scale", "Vocabulary"]
