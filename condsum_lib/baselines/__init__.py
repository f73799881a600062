"""The systems that the MODABS paper compares it with, and lead."""
