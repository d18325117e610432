"""Reading: which keys a scan visits, which rows it keeps, and what it makes of them."""
