"""What the tests share. capi-tests/README.md is the introduction."""
