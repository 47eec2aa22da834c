// The other direction: how another agent reaches Terret as an MCP server.
import { Link } from "wouter";
import { Code } from "../../ui/Code";
import { Section } from "../../ui/Page";

const setting = (terret: object) => JSON.stringify({ mcpServers: { terret } }, null, 2);

export function Connect() {
  const overHttp = { type: "http", url: `${location.origin}/mcp`, headers: { Authorization: "Bearer TOKEN" } };
  return (
    <Section
      title="Use Terret from another agent"
      note="It gets runs, tasks, skills, memory and research. It cannot approve, raise a mode or change settings."
    >
      <p>On the machine where Terret is installed, add this to that agent's MCP servers:</p>
      <Code text={setting({ command: "terret", args: ["mcp"] })} language="json" wrap />
      <p>
        From elsewhere, <Link href="/settings/tokens">make an agent's token</Link>, and put it in place of TOKEN:
      </p>
      <Code text={setting(overHttp)} language="json" wrap />
    </Section>
  );
}
