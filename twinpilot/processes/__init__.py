"""What every process of ours needs: supervision, a channel to another, and keeping time."""
