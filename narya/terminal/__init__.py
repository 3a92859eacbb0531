"""`narya chat`: the terminal client. It works through the public API."""
