"""RunPod pods, through REST v2."""
