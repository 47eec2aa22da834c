"""The words and shapes that hint at a prompt's category and difficulty. All of them are model-written.

In the word lists, `*` ends a stem, `_` joins two words, and a plural s is understood. Scripts that put no space
between words are matched anywhere in the text.
"""

import re

# For each category: words that nearly settle it, then words that only lean towards it.
WORDS = {
    "code": (
        """python python3 js java jsx tsx react_component reactjs react_native nextjs angular svelte tailwind
        webassembly dotnet net_core asp_net spring_boot laravel flask flutter swiftui xcode vscode vim emacs gcc
        clang gradle maven cargo_build tokio asyncio matplotlib scipy sklearn keras opencv selenium playwright
        pygame godot unreal_engine verilog vhdl fortran cobol lisp clojure elixir erlang ocaml zig solidity
        assembler x86 arm64 simd mongodb elasticsearch rabbitmq ansible jenkins systemd debian ssh curl cron
        crontab awk grep ffmpeg xml csv toml jwt oauth tcp udp dns websocket webhook aws gcp s3 orm stdin stdout
        stderr syscall boolean enum tuple dataframe callback coroutine goroutine iterator constructor subclass
        middleware docstring pseudocode bytecode boilerplate leetcode command_line shell_script this_code my_code
        the_code write_code following_code code_that code_for code_to this_function my_function neural_network
        dynamic_programming regular_expression web_app unit_testing test_case type_error null_pointer b_tree
        work_stealing thread_pool spinlock lockless livelock data_race mvcc crdt paxos lineariz* sperrfrei*
        threadsicher* programmation datenbank* algoritmo algorithme algorithmus javascript typescript golang kotlin
        php perl scala haskell lua matlab c++ c# sql mysql postgres* sqlite html css json yaml regex* bash
        powershell docker* kubernetes terraform git github npm pip pytest django fastapi numpy pytorch tensorflow
        nodejs node_js jquery vue nginx redis kafka grpc graphql linux ubuntu cuda llvm cmake makefile api sdk cli
        refactor* debug* compiler compile codebase repo repository traceback stacktrace stack_trace segfault lint*
        bug unit_test failing_test the_tests test_suite pull_request source_code coding programming mutex*
        semaphore deadlock* race_condition lock_free wait_free thread_safe concurrency multithread* async*
        microservice backend frontend endpoint linked_list binary_tree binary_search hash_map hashmap hash_table
        data_structure time_complexity memory_leak recursion a_function a_program distributed_system rate_limiter
        in_rust in_java in_go in_c in_ruby in_swift readme webpack shader opengl arduino excel_formula vba codigo
        programmier* quellcode nebenläufig* programación programação алгоритм* питон* 无锁 并发 死锁 线程 数据库
        接口 前端 后端 编译 调试 スレッド データベース 데이터베이스 código программ* код кода скрипт* 代码 代碼
        编程 脚本 程序 报错 コード プログラム 実装 バグ 코드 프로그램 버그""",
        """code flag argument parameter return input output null float int node tree graph stack heap hash index
        sort* dictionary object component framework widget render* pixel token backup log logging timeout request
        header port network container cluster virtual android ios window unity cargo repo patch diff version
        feature project syntax macro template binary bit encrypt* compress* emulator driver firmware dataset tensor
        scheduler locking synchroniz* warteschlange cola concurrente programa programme programm fichier archivo
        datei function class method variable script program implement* algorithm* array string integer pointer
        struct thread queue cache database schema query server client library module package import dependency test
        build deploy* commit branch merge rebase error exception crash* fix file folder directory app application
        software parser parse config* java rust ruby swift react panda shell terminal command install* loop
        compile* runtime kernel socket protocol distributed concurrent* atomic lock consensus raft paxos shard*
        replica* http* url interface plugin browser website button login cpu gpu memory buffer byte latency
        throughput rename migration fonction funktion fehler erreur файл* сервер* 文件 队列 服务器 función função
        функци* ошибк* 函数 算法 実行 関数 함수""",
    ),
    "math": (
        """theorem corollary derivative integrate differentiate determinant orthogonal binomial permutation
        factorize factorise gcd lcm coprime divisor congruen* modulus numerator denominator exponent parabola
        ellipse polygon quadrilateral trapezoid tetrahedron equilateral isosceles perpendicular tangent cosine sine
        bijecti* injective surjective abelian manifold subgroup subspace vector_space random_variable
        expected_value standard_deviation complex_number rational_number whole_number geometric_series
        differential_equation ableitung primzahl* derivada lemma integral polynomial eigen* calculus algebra*
        geometry trigonometr* logarithm* equation inequality probability prime_number positive_integer real_number
        natural_number divisible modulo factorial quadratic hypotenuse isomorphi* homomorphi* topolog* combinatori*
        math mathemati* arithmetic sqrt square_root prove_that solve_for irrational gleichung teorema probabilidad
        wahrscheinlichkeit dérivée производн* треугольник* 三角形 不等式 整数 导数 矩阵 ecuación équation equação
        théorème probabilité уравнени* теорем* интеграл* вероятност* 方程 定理 积分 概率 数学 確率 積分 방정식 확률""",
        """calculat* square cube sphere polar diameter volume axis coordinate slope limit series finite infinite
        maximum minimum smallest largest distinct subset product equal divide* multipl* twice half median coin
        formula simplify such_that compute solve prove proof sum integer number matrix vector triangle circle
        radius angle area perimeter vertex vertices digit remainder fraction percent* ratio average total prime
        sequence converge* dice how_many how_much find_the value_of show_that variance calcul* berechne* докаж*
        вычисл* 证明 计算 証明 計算""",
    ),
    "reasoning": (
        """puzzle logic_problem always_lie riddle syllogism deduce paradox brainteaser logically trade_off tradeoff
        pros_and root_cause acertijo énigme rätsel головоломк* 推理 谜题""",
        """logic logical reasoning infer clue analy* compare evaluate assess strateg* plan decide hypothes* assum*
        argument conclusion premise implication step_by think* believe* constraint 分析""",
    ),
    "writing": (
        """poem ballad ode fable fairy_tale novella protagonist prose stanza chorus eulogy toast_for wedding_speech
        short_story backstory worldbuilding sitcom parody satire skit fan_fiction comedy in_character press_release
        newsletter copywrit* product_description poesia conto historia_corta liedtext poetry haiku sonnet limerick
        story stories lyric song rap essay screenplay fiction fanfic* roleplay* role_play pretend blog slogan
        tagline cover_letter an_email a_letter a_speech monologue rhym* joke proofread* rewrite_this rephrase
        paraphrase poema gedicht cuento geschichte histoire chanson poesía canção стишок сочини* поэм* 剧本 散文
        文案 俳句 poème canción стих* рассказ* сказк* песн* 诗 故事 小说 歌词 作文 物語 小説 詩 소설 이야기""",
        """write song verse episode comic fantasy horror romance villain hero humor* funny style_of vivid draft
        compose creative character scene chapter novel plot dialogue narrat* tone persuasive email letter article
        headline paragraph rewrite grammar imagine act_as tweet caption escribe schreib* écris напиши""",
    ),
    "summary": (
        """summar* tldr tl_dr key_point main_point resume_este zusammenfass* riassum* résume* резюмир* перескаж*
        总结 摘要 概括 要約 요약""",
        "extract condense gist classify sentiment bullet_point the_passage following_text",
    ),
    "translation": (
        "translat* traduc* tradui* traduz* übersetz* vertaal перевед* перевод* 翻译 翻譯 翻訳 번역 ترجم* अनुवाद",
        "into_english into_french into_spanish into_german into_chinese into_japanese you_say",
    ),
}

# What takes deep thought to get right, then what takes some care.
HARD = """lock_free lockless work_stealing spinlock synchroniz* synchronis* locking goroutine a_race double_spend
    sperrfrei* threadsicher* sin_bloqueos sans_verrou wait_free lineariz* linearis* serializab* concurren*
    deadlock* livelock race_condition data_race memory_ordering memory_model memory_reclamation hazard_pointer aba
    consensus raft paxos byzantine distributed exactly_once fault_tolerant crdt mvcc prove proof formally rigorous*
    invariant theorem np_hard np_complete amortized asymptotic* cryptograph* architect* garbage_collector
    type_checker type_inference olympiad conjecture thread_safe multithread* zero_downtime concurrencia demuestra
    prouve* beweis* verteilt* distribuid* nebenläufig* démontre* distribué* докаж* многопоточ* распредел* 并发 无锁
    分布式 证明 架构 死锁 並行 分散 証明 ロックフリー 동시성 분산 증명"""
CAREFUL = """redesign* starve parallel* lock ordering never scale million design* optimi* refactor* debug* migrat*
    scalab* performance security vulnerab* correctness guarantee* trade_off tradeoff edge_case analy* derive
    implement* algorithm* protocol shard* replica* partition* failover thread mutex* atomic* scheduler compiler
    kernel flaky intermittent* leak root_cause complex* consisten* contention starvation fairness backpressure
    idempoten* transaction* in_depth comprehensive concevoir entw* diseñ* conçois спроектир* оптимиз* 设计 优化
    設計 最適化 설계"""

# In code, these ask for a design, which is harder than a change.
DESIGN = "design* redesign* architect* diseñ* conçois concevoir entw* спроектир* 设计 設計 설계"

# A message made only of these asks for nothing of its own.
SMALL_TALK = """hi hii hello hey heya hiya howdy yo sup greetings good morning afternoon evening night day bye
    goodbye see later thanks thank thx ty cheers you u there all everyone again so very much a lot how are is it s
    going doing today what whats up who nice to meet great cool awesome perfect ok okay yes yeah yep no nope sure
    lol haha wow please ping terret friend buddy my i m am fine well and name your say just hola buenos buenas dias
    tardes noches gracias muchas tal como bonjour bonsoir salut merci beaucoup va comment hallo guten tag morgen
    abend danke wie geht es dir ciao buongiorno grazie oi obrigado obrigada tudo bem hej hoi merhaba xin días adiós
    qué cómo estás ça olá cześć привет здравствуйте спасибо пока как дела 你好 您好 嗨 谢谢 再见 早上好 你好吗
    こんにちは こんばんは おはよう おはようございます ありがとう ありがとうございます 안녕 안녕하세요 감사합니다
    مرحبا شكرا שלום नमस्ते धन्यवाद chào"""

# Each is worth a word that nearly settles the category.
SHAPES = {
    "code": [
        re.compile(shape, re.MULTILINE)
        for shape in (
            r"```",
            r"^[ \t]*(?:def \w+\(|class \w+[:({]|import [\w.{]+(?:$|;| as| from)|from [\w.]+ import |#include|#!/"
            r"|(?:pub |async )?(?:fn|func|function) \w+|(?:const|var|let) \w+ ?[=:]|(?:public|private) \w+ \w"
            r"|SELECT |CREATE TABLE )",
            r"(?:[)\]];|\) ?\{|^[ \t]*\};?)[ \t]*\r?$",
            r"\w\.(?:py|jsx?|tsx?|rs|go|java|cpp|cc|hpp|[ch]|cs|rb|php|sh|sql|toml|ya?ml|json|html|css|md)\b(?!\.\w)",
            r"\w\(\)|(?<!\S)--[a-z]{2}|[a-z](?:Error|Exception)\b|</[a-z]+>|`[\w./-]+`",
        )
    ],
    "math": [
        re.compile(shape)
        for shape in (
            r"\\(?:frac|sum|int|sqrt|mathbb|cdot|le|ge|leq|geq|pi|times|angle)\b|[∫∑√≤≥∈π²]",
            r"\d ?[+*^×÷] ?\(?\d|\b\d*[xyzn] ?[\^+=] ?\d",
        )
    ],
}
