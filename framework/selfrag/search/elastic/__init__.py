"""The Elasticsearch and OpenSearch back ends."""
