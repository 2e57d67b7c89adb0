"""Tables as other programs write them."""
