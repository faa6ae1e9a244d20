"""Beyond one machine: sensors publish to Kafka, and workers run the engine on its partitions."""
