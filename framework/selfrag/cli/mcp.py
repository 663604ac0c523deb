"""``selfrag mcp``"""

from selfrag.cli import options


def mcp(
    run: options.RunName, index: options.Index = None, changes: options.Set = None, trust: options.Trust = False
) -> None:
    """Offer ask, search and grade as Model Context Protocol tools, over standard input and output."""
    from selfrag.serving.mcp_server import create_mcp_server
    from selfrag.settings.layers import parse_overrides

    create_mcp_server(run, index=index, settings=parse_overrides(changes or ()), trust_plugin_code=trust).run("stdio")
