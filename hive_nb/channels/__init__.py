"""Chat platforms and webhooks: messages in, answers and files out."""
