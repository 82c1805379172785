"""`ebb run`: the webhook, standing costs, and what watches over them."""
