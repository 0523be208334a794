"""Binary and quantised codes, and the scan for the nearest of them."""
