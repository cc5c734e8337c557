"""The features of a (user, context, item) triple, one family to a module."""
