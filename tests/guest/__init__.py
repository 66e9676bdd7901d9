"""Tests that need a Linux kernel of their own: Soft-RoCE as the peer, and PCI devices."""
