"""What the benchmark compares with. They need the extra `peers`, and iape never imports them."""
