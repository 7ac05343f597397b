"""The judges that score a replication on five dimensions."""
