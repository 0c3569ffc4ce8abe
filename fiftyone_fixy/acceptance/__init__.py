"""Whether to accept a delivery, and what to say of it: the gate, spot checks, reports and redeliveries."""
