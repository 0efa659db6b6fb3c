"""An honest client's latency, and the proxy's memory, during each known flood."""
