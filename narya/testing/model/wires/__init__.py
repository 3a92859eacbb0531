"""Each provider's wire: how it reads and judges a request, and how it writes a reply. No I/O."""
