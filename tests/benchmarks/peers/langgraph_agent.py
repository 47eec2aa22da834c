"""LangGraph's side of the tool loop. It runs in LangGraph's environment, and prints the seconds that each run took.

Each line of its input is a run to make: its steps and its set-up, as JSON.
"""

import json
import sys
import time
import uuid
from pathlib import Path
from typing import Annotated, TypedDict

import uvloop
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition

PROVIDER, POSTGRES, FOLDER = sys.argv[1:]


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


@tool
def read_file(path: str) -> str:
    """Reads a file."""
    return Path(FOLDER, path).read_text()


@tool("read_file")
async def read_file_async(path: str) -> str:
    """Reads a file."""
    return read_file.func(path)


MODEL = ChatOpenAI(model="coder", base_url=PROVIDER, api_key="none").bind_tools([read_file])


def ask(state):
    return {"messages": [MODEL.invoke(state["messages"])]}


async def ask_async(state):
    return {"messages": [await MODEL.ainvoke(state["messages"])]}


def graph(state, node, reader, saver):
    built = StateGraph(state).add_node("model", node).add_node("tools", ToolNode([reader]))
    built.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return built.compile(checkpointer=saver)


async def main():
    with PostgresSaver.from_conn_string(POSTGRES) as saver:
        saver.setup()
        async with AsyncPostgresSaver.from_conn_string(POSTGRES) as async_saver:
            for order in map(json.loads, sys.stdin):
                state = Deltas if order["deltas"] else MessagesState
                agent = graph(
                    state, *((ask_async, read_file_async, async_saver) if order["asyncio"] else (ask, read_file, saver))
                )
                start = {"messages": [("user", f"Read the files. steps={order['steps']}")]}
                config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}
                began = time.perf_counter()
                if order["asyncio"]:
                    end = await agent.ainvoke(start, config, durability=order["durability"])
                else:
                    end = agent.invoke(start, config, durability=order["durability"])
                seconds = time.perf_counter() - began
                results = [message for message in end["messages"] if message.type == "tool"]
                assert [result.status for result in results] == ["success"] * order["steps"]
                print(seconds, flush=True)


uvloop.run(main())
