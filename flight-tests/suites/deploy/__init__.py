"""The image, the chart, and replicas behind a balancer."""
