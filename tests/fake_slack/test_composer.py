import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.fake_slack import Workspace
from bot.fake_slack.composer import compose


def typed(text, **changes):
    workspace = Workspace(lambda: 1.0, "Beckon", lambda *_: None)
    workspace.add_user("UADA", "Ada")
    workspace.add_user("UPARK", "Ada Park")
    workspace.add_channel("C1", "general")
    workspace.add_group("S1", "coder")
    vars(workspace.settings).update(changes)
    return compose(text, workspace)


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("a < b && <@UADA>", "a &lt; b &amp;&amp; &lt;@UADA&gt;"),
        ("@ada, @Ada Park and @ada.park.", "<@UADA>, <@UPARK> and <@UPARK>."),
        ("@adam @ada-bot @all", "@adam @ada-bot @all"),
        ("@beckon @coder @here #general #1", "<@U0BECKON> <!subteam^S1|@coder> <!here> <#C1|general> #1"),
        ("`@ada` ```\n@ada <b>\n```", "`@ada` ```\n@ada &lt;b&gt;\n```"),
        ("> @ada said\n> so\nyes", "&gt; <@UADA> said\n&gt; so\nyes"),
        ("*ask @ada* in snake_case_name", "*ask <@UADA>* in snake_case_name"),
        ("(https://example.com/@ada?a=1&b=2).", "(<https://example.com/@ada?a=1&amp;b=2>)."),
        ("[docs](https://example.com)", "<https://example.com|docs>"),
        ("ben@ada.example", "<mailto:ben@ada.example|ben@ada.example>"),
        ("@coder.ai", "@<http://coder.ai|coder.ai>"),
        (" /note x ", " /note x"),
    ],
)
def test_typed_text_is_sent_as_slack_sends_it(text, sent):
    assert typed(text)["text"] == sent


def test_the_block_tells_mentions_from_code_and_quotes():
    section, quote, code = typed("@coder `@ada` <\n> *@ada*\n```@here```")["blocks"][0]["elements"]
    assert section["elements"] == [
        {"type": "usergroup", "usergroup_id": "S1"},
        {"type": "text", "text": " "},
        {"type": "text", "text": "@ada", "style": {"code": True}},
        {"type": "text", "text": " <\n"},
    ]
    mention = {"type": "user", "user_id": "UADA", "style": {"bold": True}}
    assert quote == {"type": "rich_text_quote", "elements": [mention]}
    assert code == {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "@here"}]}


def test_disputed_rewrites_follow_the_settings():
    assert typed(" @all", all_becomes_channel=True, leading_space_survives=False)["text"] == "<!channel>"


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from([*"xç *_~`<&:@#\n\r", "```", "x>", "\n> x", "&amp;"])).map("".join))
def test_text_without_names_or_links_is_only_escaped(text):
    assert typed(text)["text"] == html.escape(text.rstrip(), quote=False)
