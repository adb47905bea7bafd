"""One file for each attack of Lukas et al. 2023."""
