import asyncssh


def refuse_our_key(server):
    """Has a simulated machine accept a stranger's key alone."""
    server.listener.update(authorized_client_keys=asyncssh.import_authorized_keys(server.public_key))
    return server
