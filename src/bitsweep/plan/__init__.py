"""From a config to validated axes, series and crossings."""
