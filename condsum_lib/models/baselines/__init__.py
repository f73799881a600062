"""The systems that the MODABS paper compares it with, and lead."""

__all__: list[str] = []
