import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { useSession } from "../api/session";
import { signInWithCode } from "../api/signIn";
import { Loading } from "../ui/States";
import { Shell } from "./Shell";
import { SignIn } from "./SignIn";

/** `terret open` puts a code after the #, which a browser sends nowhere. */
function codeInLink(): string | null {
  return new URLSearchParams(location.hash.slice(1)).get("code");
}

export function App() {
  const { proof } = useSession();
  const [entering, setEntering] = useState(() => codeInLink() !== null);
  const { mutate: enter, error } = useMutation({ mutationFn: signInWithCode, onSettled: () => setEntering(false) });
  useEffect(() => {
    function takeCode() {
      const code = codeInLink();
      if (code === null) return;
      history.replaceState(null, "", location.pathname + location.search);
      setEntering(true);
      enter(code);
    }
    takeCode();
    addEventListener("hashchange", takeCode);
    return () => removeEventListener("hashchange", takeCode);
  }, [enter]);
  if (entering) return <Loading />;
  return proof ? <Shell /> : <SignIn linkError={error} />;
}
