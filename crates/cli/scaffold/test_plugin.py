"""Run with `python3 test_plugin.py`. To try the plugin in the real host, use `lanegate hooks test`."""

import runpy
import unittest
from pathlib import Path
from unittest.mock import Mock


class PluginTest(unittest.TestCase):
    def setUp(self):
        self.ctx = Mock()
        self.ctx.get_config = lambda key, default: default
        runpy.run_path(str(Path(__file__).with_name("__init__.py")))["register"](self.ctx)
        self.hooks = dict(call.args for call in self.ctx.register_hook.call_args_list)

    def test_ping_is_answered_and_all_else_goes_to_the_agent(self):
        self.ctx.state.increment.return_value = 3
        admit = self.hooks["post_gateway_admission"]
        self.assertEqual(admit(text="Ping", session_key="key"), {"action": "handled", "reply": "pong 3"})
        self.assertIsNone(admit(text="hello", session_key="key"))

    def test_a_restart_is_no_goodbye(self):
        self.assertEqual(self.hooks["on_session_finalize"](final=True), "Goodbye.")
        self.assertIsNone(self.hooks["on_session_finalize"](final=False))


if __name__ == "__main__":
    unittest.main()
