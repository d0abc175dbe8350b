from tests.fake_slack.shorthand import actions, button


async def test_a_message_a_command_and_a_click_reach_bolt_and_its_answers_come_back(slack, bolt, ada):
    @bolt.command("/beckon")
    async def offer(ack, command):
        await ack(text=command["text"], blocks=[actions(button("go", value="7"))])

    @bolt.action("go")
    async def go(ack, action, respond, client):
        await ack()
        await respond(delete_original=True)
        await client.chat_postMessage(channel="C1", thread_ts=root["ts"], text=action["value"], username="Coder")

    root = await ada.say("C1", "@Beckon a < b")
    assert (await bolt.heard.get()).body["event"]["text"] == "<@U0BECKON> a &lt; b"

    await ada.say("C1", "/beckon ask @ben")
    offered = ada.sees("C1")[-1]
    assert offered["text"] == "ask <@UBEN|ben>"

    await ada.click(offered, "go")
    await slack.settled()
    assert ada.sees("C1") == [root]
    assert [(reply["username"], reply["text"]) for reply in ada.sees("C1", root["ts"])[1:]] == [("Coder", "7")]
    assert not slack.delivery.unacked
