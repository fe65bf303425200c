"""All that knows MQTT."""
