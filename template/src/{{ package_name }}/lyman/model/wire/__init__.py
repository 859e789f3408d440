"""HTTP, streams and each server's quirks. To learn the loop, you can skip this folder."""
