"""Derivatives that are taken op by op, while Python runs."""
