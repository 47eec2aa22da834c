import { useState } from "react";
import { Link, useLocation } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { useWorkspace } from "../../shell/layout";
import { Action } from "../../ui/Button";
import { SearchBox } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Facts, Page, Section } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { ALL, linkTo, State, where } from "./parts";
import { useTools } from "./useTools";

const SHOWN_CHARACTERS = 70;

export function ServerPage({ name }: { name: string }) {
  const workspace_id = useWorkspace();
  const navigate = useLocation()[1];
  const query = useRead("ListMcpServers", { workspace_id, limit: ALL });
  const server = query.data?.servers.find((each) => each.name === name);
  const remove = () => call("RemoveMcpServer", { name }).then(() => navigate(linkTo(workspace_id)));
  const question = {
    title: `Remove ${visible(name)}?`,
    detail: "Its settings and secrets are deleted.",
    verb: "Remove",
  };
  const actions = useMay("member") && server && (
    <>
      <Action run={() => call("ConnectMcpServer", { name, workspace_id })}>Connect</Action>
      {!server.from_workspace && (
        <Action run={remove} ask={question}>
          Remove
        </Action>
      )}
    </>
  );
  return (
    <Page title={visible(name)} parent={[linkTo(workspace_id), "Connectors"]} actions={actions}>
      <Loaded query={query}>
        {() =>
          server ? (
            <div className="stack">
              <Facts
                facts={[
                  ["State", <State key="state" server={server} />],
                  [server.http ? "Address" : "Command", <code key="target">{visible(server.target)}</code>],
                  ["Runs", where(server)],
                  ["Annotations", server.trust_annotations ? "Trusted: its reads run unasked" : "Not trusted"],
                  ["Last listed", server.connected_at && <Time key="time" at={server.connected_at} />],
                ]}
              />
              <Problem error={visible(server.problem)} />
              <Tools name={name} ready={server.state === "ready"} />
            </div>
          ) : (
            <Empty title="There is no such server here" />
          )
        }
      </Loaded>
    </Page>
  );
}

function Tools({ name, ready }: { name: string; ready: boolean }) {
  const workspace_id = useWorkspace();
  const [search, setSearch] = useState("");
  const fits = (tool: Of<"McpTool">) => `${tool.name} ${tool.description}`.toLowerCase().includes(search.toLowerCase());
  const columns: Column<Of<"McpTool">>[] = [
    {
      name: "Tool",
      kind: "main",
      cell: (tool) => (
        <Link href={linkTo(workspace_id, { server: name, tool: tool.name })} className="clip">
          {visible(tool.name)}
        </Link>
      ),
    },
    {
      name: "Description",
      minor: true,
      cell: ({ description: text }) =>
        visible(text.slice(0, SHOWN_CHARACTERS).replace(/\s+/g, " ")) + (text.length > SHOWN_CHARACTERS ? "…" : ""),
    },
  ];
  const empty = <Empty title={ready ? "It has no tools" : "Connect to see its tools"} />;
  return (
    <Section title="Tools">
      <Loaded query={useTools(name, workspace_id)} empty={empty}>
        {(tools) => (
          <div className="stack">
            <SearchBox label="Search tools" value={search} onChange={({ target }) => setSearch(target.value)} />
            <Table label="Tools" rows={tools.filter(fits)} rowKey={(tool) => tool.name} columns={columns} />
          </div>
        )}
      </Loaded>
    </Section>
  );
}
