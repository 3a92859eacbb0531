"""OAuth sign-ins. The SDK speaks the protocol; this holds the wait open for a person."""
