"""What every stage needs from the machine: a device, other processes, weights, progress bars."""
