"""The only ways out of a sandbox: to allowed hosts, and to the lane's model."""
