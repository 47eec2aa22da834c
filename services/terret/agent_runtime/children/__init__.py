"""Child agents: ordinary runs in sessions of their own, which another run starts and waits for."""
