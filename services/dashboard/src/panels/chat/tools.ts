// How a tool call reads on one line, and its whole output.
import {
  BookOpen,
  Brain,
  CircleHelp,
  FilePen,
  FilePlus,
  FileText,
  FolderOpen,
  GitBranch,
  Globe,
  GraduationCap,
  Library,
  ListChecks,
  type LucideIcon,
  MessagesSquare,
  Network,
  NotebookPen,
  Search,
  SquareTerminal,
  WandSparkles,
  Wrench,
} from "lucide-react";
import { call, type Of } from "../../api/client";
import type { Call } from "./rows";

/** Each built-in tool's label and icon, and the arguments that say most about a call. */
const TOOLS = new Map<string, [string, LucideIcon, ...string[]]>([
  ["read_file", ["Read", FileText, "path"]],
  ["write_file", ["Write", FilePlus, "path"]],
  ["edit_file", ["Edit", FilePen, "path"]],
  ["list_files", ["List", FolderOpen, "path"]],
  ["glob", ["Find", Search, "pattern", "path"]],
  ["grep", ["Search", Search, "pattern", "path"]],
  ["git_status", ["Git status", GitBranch, "path"]],
  ["git_diff", ["Git diff", GitBranch, "revision", "path"]],
  ["git_log", ["Git log", GitBranch, "revision", "path"]],
  ["git_blame", ["Git blame", GitBranch, "path"]],
  ["shell", ["Shell", SquareTerminal, "command"]],
  ["background_output", ["Background output", SquareTerminal, "id"]],
  ["background_list", ["Background list", SquareTerminal]],
  ["background_stop", ["Background stop", SquareTerminal, "id"]],
  ["todo", ["To-do", ListChecks]],
  ["ask_user", ["Ask", CircleHelp, "question"]],
  ["read_output", ["Read output", FileText, "call_id"]],
  ["load_skill", ["Skill", WandSparkles, "name"]],
  ["search_skills", ["Search skills", WandSparkles, "query"]],
  ["search_library", ["Search the library", Library, "query"]],
  ["search_papers", ["Search papers", GraduationCap, "query"]],
  ["search_web", ["Search the web", Globe, "query"]],
  ["read_source", ["Read source", BookOpen, "number"]],
  ["fetch_page", ["Fetch", Globe, "url"]],
  ["remember", ["Remember", Brain, "text"]],
  ["forget", ["Forget", Brain, "memory_id"]],
  ["search_memory", ["Search memory", Brain, "query"]],
  ["search_mcp_tools", ["Search MCP tools", Search, "query"]],
  ["delegate", ["Delegate", Network]],
  ["team", ["Team", Network, "name"]],
  ["send_message", ["Message", MessagesSquare, "to"]],
  ["ask_agent", ["Ask an agent", MessagesSquare, "to"]],
  ["share", ["Share", MessagesSquare, "key"]],
  ["hand_off", ["Hand off", Network, "agent"]],
  ["scratchpad", ["Scratchpad", NotebookPen]],
]);

export function describe({ called, decision, approval }: Call) {
  const name = called?.name ?? approval?.intent?.tool ?? "Tool";
  // Where a person edited the call, theirs is what ran.
  const written = decision?.arguments || (called?.arguments ?? "");
  const fields = parse(written);
  const [label, icon, ...telling] = TOOLS.get(name) ?? [name, Wrench];
  const values = telling.map((field) => fields?.[field]).filter(Boolean);
  const target = fields && TOOLS.has(name) ? values.map(asText).join(" in ") : written;
  return {
    name,
    label: name === "shell" && fields?.background ? "Background" : label,
    icon,
    target: target.slice(0, 300).trim().replaceAll("\n", " ↵ "),
    written,
    fields,
  };
}

export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function parse(json: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(json);
    return value?.constructor === Object ? value : undefined;
  } catch {
    return undefined;
  }
}

/** A shortened result names its call, to say how to get the rest. */
export function isShortened(result: Of<"ToolFinished">): boolean {
  return result.output.includes(`call_id "${result.call_id}"`);
}

export async function wholeOutput(run_id: string, call_id: string): Promise<string> {
  let [text, offset] = ["", 0];
  do {
    const piece = await call("ReadOutput", { run_id, call_id, offset });
    [text, offset] = [text + piece.text, piece.next_offset];
  } while (offset);
  return text;
}
