"""Makes the kit. Unlike the rest of gpu_kit, this runs in a checkout."""
