"""The evidence metrics, and gold sets with incomplete grades."""
