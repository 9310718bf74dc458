"""What a chat judge costs, and how a small one agrees with people."""
