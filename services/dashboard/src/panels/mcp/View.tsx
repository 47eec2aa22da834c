// The user's MCP servers and a workspace's. Names go in the query, since they may hold any character.
import { Plug, Plus } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { useMay, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Button } from "../../ui/Button";
import { count, visible } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { Place } from "../memory/parts";
import { Add } from "./Add";
import { Connect } from "./Connect";
import { Hooks } from "./Hooks";
import { ALL, linkTo, type Server, State, where } from "./parts";
import { ServerPage } from "./ServerPage";
import { ToolPage } from "./ToolPage";
import { Trust } from "./Trust";

export default function View() {
  const [url] = useSearchParams();
  const [server, tool] = [url.get("server"), url.get("tool")];
  if (server === null) return <Servers />;
  if (tool === null) return <ServerPage key={server} name={server} />;
  return <ToolPage key={`${server} ${tool}`} name={server} toolName={tool} />;
}

function Servers() {
  const workspace_id = useWorkspace();
  const navigate = useLocation()[1];
  const query = useRead("ListMcpServers", { workspace_id, limit: ALL });
  const [adding, setAdding] = useState(false);
  const add = useMay("member") && (
    <Button icon={Plus} onClick={() => setAdding(true)}>
      Add servers
    </Button>
  );
  const columns: Column<Server>[] = [
    {
      name: "Server",
      kind: "main",
      cell: ({ name }) => (
        <Link href={linkTo(workspace_id, { server: name })} className="clip">
          {visible(name)}
        </Link>
      ),
    },
    { name: "State", cell: (server) => <State server={server} /> },
    { name: "Tools", kind: "number", minor: true, cell: ({ tools }) => (tools ? count(tools) : "") },
    { name: "From", minor: true, cell: ({ from_workspace }) => (from_workspace ? ".mcp.json" : "You") },
    { name: "Runs", minor: true, cell: where },
  ];
  return (
    <Page title="Connectors" actions={add}>
      <div className="stack">
        <Place label="Workspace" none="No workspace" value={workspace_id} onChange={(id) => navigate(linkTo(id))} />
        <Loaded query={query}>
          {({ servers, list }) => (
            <>
              {servers.length ? (
                <Table
                  label="Servers"
                  rows={servers}
                  rowKey={(it) => `${it.from_workspace} ${it.name}`}
                  columns={columns}
                />
              ) : (
                <Empty icon={Plug} title="There is no MCP server">
                  Add the JSON that another tool has saved, or choose a workspace that has a .mcp.json.
                </Empty>
              )}
              {servers.map(({ name, problem, from_workspace }) => (
                <Problem key={`${from_workspace} ${name}`} error={problem && visible(`${name}: ${problem}`)} />
              ))}
              {list && <Trust key={list.digest} workspace_id={workspace_id} list={list} servers={servers} />}
            </>
          )}
        </Loaded>
      </div>
      <Hooks workspace_id={workspace_id} />
      <Connect />
      {adding && <Add onClose={() => setAdding(false)} />}
    </Page>
  );
}
