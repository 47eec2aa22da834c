"""What the services share: settings, storage, the bus, RPC, errors and telemetry."""
