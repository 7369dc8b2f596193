"""Readers and writers of users' files. Never imported by the decoding path."""
