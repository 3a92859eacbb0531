"""What the user declares, read from config.toml and .env."""
